"""Packs the public pairs for a machine without them: `python -m scripts.pack_pairs [SET...]`."""

import argparse

from benchmarks.pairs import PACKED, SCORING_SETS, pack_set

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*SCORING_SETS, "middlebury-train"])
    PACKED.mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().sets:
        path = pack_set(name)
        print(f"{path}: {path.stat().st_size / 1e6:.0f} MB")
