"""Mutation fuzzing of the readers and of the path to HSACO. Every case must end in a result or an lw.Error.

The tests run a few seeded cases. For a long run:

    nice python tests/fuzzing.py --cases 50000 tests/llvm/*.ll
"""

import argparse
import collections
import random
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import lanewise as lw
from lanewise.program import load
from lanewise.target import make_target

SECONDS_PER_CASE = 20
TOKEN = re.compile(r'\s+|"[^"\n]*"|[%@!#^]?[\w.$]+|.', re.S)
NUMBERS = [*map(str, (0, 1, -1, 2, 3, 7, 31, 64, 255, 2**16, 2**31 - 1, -(2**31), 2**32, 2**64)), "0x", "0.5"]
NOISE = [*'()[]{}<>,:=*"\\%@!#^;-?x', "...", "\0", "\n", "é", "٣", "9" * 5000]


def kind_of(token):
    """Tokens of one kind can often stand for each other, which gets a mutant past the syntax."""
    if re.fullmatch(r"[ifb]f?\d+|half|float|bfloat|double|ptr|index", token):
        return "type"
    return "number" if token[0].isdigit() else "word" if token[0].isalpha() else token[0]


class Mutator:
    """Makes small random changes to a text in MLIR or LLVM IR."""

    def __init__(self, text):
        self.tokens = TOKEN.findall(text)
        self.places = [index for index, token in enumerate(self.tokens) if not token.isspace()]
        self.kinds = collections.defaultdict(list)
        for token in dict.fromkeys(self.tokens):
            self.kinds[kind_of(token)].append(token)

    def mutant(self, seed):
        rng = random.Random(seed)
        tokens = list(self.tokens)
        if rng.random() < 0.2:
            return self._change_lines(rng, "".join(tokens))
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            place = rng.choice(self.places)
            tokens[place] = self._change_token(rng, self.tokens[place])
        return "".join(tokens)

    def _change_token(self, rng, token):
        relative = rng.choice(self.kinds[kind_of(token)])
        other = self.tokens[rng.choice(self.places)]
        renumbered = re.sub(r"\d+", lambda _: rng.choice(NUMBERS), token, count=1)
        edits = [relative, renumbered, "", other, f"{token} {other}", rng.choice(NOISE), token * 300]
        return rng.choices(edits, weights=[10, 5, 2, 2, 2, 2, 0.3])[0]

    def _change_lines(self, rng, text):
        lines = text.splitlines(keepends=True)
        here, there = rng.randrange(len(lines)), rng.randrange(len(lines))
        edit = rng.choice(["drop", "copy", "move", "cut"])
        if edit == "cut":
            return text[: rng.randrange(len(text))]
        line = lines[here] if edit == "copy" else lines.pop(here)
        if edit != "drop":
            lines.insert(there, line)
        return "".join(lines)


def outcome(path, chip):
    """How far the file gets: "refused" by the reader, "read", or "compiled". Other exceptions escape."""
    try:
        module = load(path, make_target(chip)).module()
    except lw.Error as error:
        _check(error)
        return "refused"
    assert str(module)
    try:
        assert lw.compile(path, chip=chip, cache=False).hsaco
    except lw.Error as error:
        _check(error)
        return "read"
    return "compiled"


def _check(error):
    assert error.location is not None, f"no location: {error}"
    if "internal error" in str(error):  # The backstop that hides a traceback from users.
        raise error.__cause__ or error


def chip_named_in(text):
    named = re.search(r"gfx\w+", text)
    return named[0] if named else "gfx942"


def _give_up(*_):
    raise TimeoutError(f"no answer in {SECONDS_PER_CASE} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="inputs to mutate; each may name its chip")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    texts = [file.read_text(encoding="utf-8") for file in args.files]
    inputs = [(file, Mutator(text), chip_named_in(text)) for file, text in zip(args.files, texts)]
    folder = Path(tempfile.mkdtemp(prefix="lanewise-fuzz-"))
    counts, places = collections.Counter(), set()
    signal.signal(signal.SIGALRM, _give_up)
    for seed in range(args.first_seed, args.first_seed + args.cases):
        file, mutator, chip = inputs[seed % len(inputs)]
        case = folder / f"{seed}-{file.name}"
        case.write_text(mutator.mutant(seed), encoding="utf-8")
        signal.alarm(SECONDS_PER_CASE)
        try:
            counts[outcome(case, chip)] += 1
            case.unlink()
        except Exception as error:
            counts["FAILED"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{frame.filename}:{frame.lineno}") not in places:
                places.add(place)
                print(f"{case}\n  {place}: {error!r:.200}", flush=True)
        signal.alarm(0)
    print(dict(counts))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
