"""Where the time of one call goes, for reports. The policy measures for itself."""
