"""Writes random loop nests over three arrays of one shape, with dependences in every direction.

Every index is in range for any shape whose sizes are at least 8. Sums are of small whole numbers, and so are exact.
"""

import random

import numpy as np

ARRAYS = ("a", "b", "c")
HEADER = "def f(a, b, c, w, steps, x):\n    n = a.shape\n    s, t, count = np.float64(1), 0.5, 0\n"


def indented(lines):
    return ["    " + line for line in lines]


class LoopWriter:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.pick, self.rank = self.draw.choice, self.draw.choice([1, 2, 2, 2, 3])
        self.style = self.pick(
            [self.scalar_nest, self.scalar_nest, self.time_loop, self.time_loop, self.chain, self.rows]
        )

    def chance(self, share):
        return self.draw.random() < share

    def formula(self, leaf, depth=2):
        if not depth or self.chance(0.2):
            return leaf()
        left, right = self.formula(leaf, depth - 1), self.formula(leaf, depth - 1)
        forms = ["({} + {})", "({} - {})", "({} * 0.25 + {})", "({} / 3 - {})", "np.minimum({}, {})", "({} / x + {})"]
        return self.pick(forms).format(left, right)

    def scalar_nest(self):
        depth = self.pick([1, 2, 2, 3, 3])
        scratch = [f"row = np.empty({self.pick(['2', 'n[0]'])})"] if self.chance(0.3) else []
        return scratch + self.scalar_loop([], depth, scratch)

    def scalar_loop(self, outer, depth, scratch):
        name, bounds = "ijk"[len(outer)], ["2, min(n) - 2"] * 5 + ["min(n) - 3, 1, -1", "2, min(n) - 2, 2", "2, w[0]"]
        bounds += [f"2, {outer[-1]}", f"{outer[-1]}, min(n) - 2"] if outer else []
        names, body = [*outer, name], []
        is_tame = self.chance(0.6)  # Few of the others can be reordered at all.
        place = [self.pick(names) for _ in range(self.rank)] if self.chance(0.3) else (names * 3)[: self.rank]

        def element(array, indices):
            return f"{array}[{', '.join(indices)}]"

        def anywhere():
            return [f"{self.pick(names)} + {self.pick([-2, -1, 0, 0, 0, 1, 2])}" for _ in range(self.rank)]

        def leaf():
            if self.chance(0.2):
                return self.pick(["x", f"{name} * x", name, "1.5", *(["row[1]"] if scratch else ["s"])])
            array = self.pick(ARRAYS)
            return element(array, place if is_tame and array != "c" else anywhere())

        if scratch and not outer:
            body += ["row[0] = 1", f"row[1] = {name}"] if "(2)" in scratch[0] else [f"row[:] = {name}"]
        for _ in range(self.pick([1, 1, 2, 3])):
            target = element(self.pick(ARRAYS[:2]), place if is_tame else anywhere())
            if len(names) < depth and self.chance(0.7):
                total = self.chance(0.3)
                body += (
                    ["s = np.float64(0)"] * total + self.scalar_loop(names, depth, scratch) + [f"{target} = s"] * total
                )
            elif self.chance(0.25):
                tests = [f"{leaf()} > 0", f"{leaf()} < {leaf()}", f"{name} % 2", f"{name} > 5"]
                arms = [[f"{target} = {self.formula(leaf)}"], [f"v = {leaf()}", f"{target} -= v if v > 1 else 1 / x"]]
                for word in ["if {}:", "elif {}:", "else:"][: self.pick([1, 2, 3])]:
                    body += [word.format(self.pick(tests)), *indented(self.pick(arms))]
            elif self.chance(0.15):
                body += self.pick([[f"s += {leaf()}"], [f"if {leaf()} > 0:", "    count += 1"]])
            else:
                body.append(f"{target} {self.pick(['=', '=', '+=', '+=', '-='])} {self.formula(leaf)}")
        return [f"for {name} in range({self.pick(bounds)}):", *indented(body)]

    def window(self, margin, reach):
        shifts = [self.draw.randint(-reach, reach) if self.chance(0.6) else 0 for _ in range(self.rank)]
        return f"[{', '.join(f'{margin + by}:{by - margin or str()}' for by in shifts)}]"

    def time_loop(self):
        margin = self.pick([0, 1, 1, 2])
        inner, names, body = self.window(margin, 0), list(ARRAYS), []

        def leaf():
            if self.chance(0.15):
                return f"{self.pick(names)}{inner} * {self.pick(['t', 'step', 'w[step % 4]'])}"
            return self.pick(names) + self.window(margin, margin)

        def edge(index):
            return f"[{':, ' * axis}{index}]"

        for _ in range(self.pick([1, 2, 2, 3, 4])):
            array, axis, kind = self.pick(ARRAYS), self.draw.randrange(self.rank), self.draw.random()
            if kind < 0.2:
                names = [*ARRAYS, "old", "old"]
                body += [f"old = {array}.copy()", f"{array}{inner} = {self.formula(leaf)}"]
            elif kind < 0.35:
                here, there = self.pick([(0, 1), (-1, -2), (0, -2), (1, 0)])
                body.append(f"{array}{edge(here)} = {self.pick(['t', self.pick(ARRAYS) + edge(there)])}")
            elif kind < 0.42 and margin:
                body += [f"new = {array}.copy()", f"new{inner} = {self.formula(leaf)}", f"{array} = new"]
            elif kind < 0.45 and not margin:
                body.append(f"{array} = {self.formula(leaf)} + 1")
            else:
                body.append(f"{array}{inner} {self.pick(['=', '=', '+='])} {self.formula(leaf)}")
        endings = [
            "a, b = b, a",
            "a, b, c = b, c, a",
            "a, b = b, a * 0.5",
            "t += x",
            "t += x if t < 4 else -1",
            *["pass"] * 3,
        ]
        return self.repeated([*body, self.pick(endings)], names[-1])

    def repeated(self, body, other):
        """Under `for` or `while`, with an end that a count, a clock or the arrays decide."""
        change = f"np.abs({self.pick(ARRAYS)} - {other}).max()"
        counted = "for step in range(steps):"
        header, last = self.pick(
            [(counted, [])] * 3
            + [
                (counted, [f"if {change} % 3 < 0.5:", "    break", "count += 1"]),
                ("while step < steps:", ["step += 1"]),
                ("while s < steps:", [f"s += {self.pick(['abs(x)', 'np.float64(0.75)'])}"]),
                ("while s > 0.3 and step < steps:", [f"s = {change} % 3", "step += 1"]),
            ]
        )
        return ["step = 0", header, *indented([*body, *last])]

    def chain(self):
        lines, names = [], ["a", "b"]
        for number in range(self.pick([2, 2, 3])):
            terms = [self.pick(names) + self.window(1, 1) for _ in range(3)]
            lines.append(f"t{number} = np.sqrt(abs({terms[0]} / ({terms[1]} ** 2 + 1))) + {terms[2]}")
            lines += [f"u{number} = {names[-1]}{self.window(1, 1)}"]
            names = [f"t{number}", f"t{number}", f"u{number}"]
        return [*lines, self.pick([f"c{self.window(number + 1, 0)} += {names[0]}", f"c = {names[0]}"])]

    def rows(self):
        self.rank = 2
        parts = [
            "a[i, :m]",
            "a[:m, i]",
            "b[i, :m]",
            "b[:m, j]",
            "c[j, :m]",
            "c[:m, j]",
            "a[i - 1, :m]",
            "c[j, m - 1 :: -1]",
        ]
        numbers = ["a[i, j]", "b[j, i]", "b[i, j - 1]", "c[i, i]"]

        def row():
            return self.pick(parts)

        statements = [
            f"{self.pick(numbers)} = {row()} @ {row()} % 7",
            f"{self.pick(numbers)} = ({row()} * {row()}).sum() % 7",
            f"{row()} += {row()} * {self.pick(numbers)} % 3",
            f"{row()} = ({row()} - {row()}.max()) % 5",
            f"{row()} = {row()} @ {self.pick(ARRAYS)}[:m, :m] % 7",
            f"b[i, i:m] = a[:, i] @ {self.pick('ac')}[:, i:m] % 7",
            f"{self.pick(numbers)} = {self.pick(['a[j, :j]', 'a[:j, j]', 'b[:j, j]'])} @ {self.pick('ab')}[i, :j] % 7",
            f"b[i, : i + 1] = {self.pick('ac')}[: i + 1] @ c[i] % 7",
        ]
        body = self.draw.sample(statements, self.pick([1, 1, 2]))
        inner = self.pick(["for j in range(m):", "for j in range(i, m):", "for j in [i]:"])
        return ["m = min(n)", "for i in range(1, m):", *indented([inner, *indented(body)])]

    def source(self):
        return HEADER + "\n".join(indented(self.style())) + "\n    return a, b, c, s, t, count\n"

    def arguments(self):
        """For a function that has been written."""
        longest = {1: 150, 2: 45, 3: 22}[self.rank] if self.style != self.scalar_nest else 20
        shape = [self.draw.randint(self.pick([8, 18]), longest) for _ in range(self.rank)]
        generator = np.random.default_rng(self.draw.randrange(1000))
        arrays = [generator.integers(-4, 5, shape).astype(float, order=self.pick("CCCF")) for _ in ARRAYS]
        bounds = generator.integers(2, min(shape) - 1, 4)
        return (*arrays, bounds, self.pick([0, 1, 9, 12, 13, 30]), self.pick([1.5, 3.0, -7.0]))
