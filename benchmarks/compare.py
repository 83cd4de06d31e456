"""rscap against ImageCaptioning.pytorch, side by side. Run it on a quiet machine.

    python -m benchmarks.compare --data FOLDER --work FOLDER [--peer CHECKOUT] [--only ROW...]

`--data` holds UCM_captions and RSICD. Each result goes to `--work` as it arrives, and a second run takes up where the
first stopped. Without `--peer`, the cross-entropy steps are compared with the plain padded version in the tests.
"""

import argparse
import json
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

from benchmarks.steps import Bench
from benchmarks.timing import arithmetic_limit, count_flops, run_python, seconds

ROUNDS = 14
FILES = 1000
UCM, RSICD = "UCM_captions", "RSICD"

# row: (dataset, whether it needs the peer's trained weights, how to get both sides' work)
STEPS = {
    "cross_entropy_ucm": (UCM, False, lambda bench: bench.training()),
    "cross_entropy_rsicd": (RSICD, False, lambda bench: bench.training()),
    "scst_sampling": (UCM, True, lambda bench: bench.training(scst=True, scst_search="sample")),
    "scst_beams": (UCM, True, lambda bench: bench.training(scst=True)),
    "beam_search": (UCM, True, lambda bench: bench.searching()),
    "beam_search_16_steps": (UCM, True, lambda bench: bench.searching(16)),
}


def both_sides(row, options):
    dataset, trained, work = STEPS[row]
    bench = Bench(options.data / dataset, options.peer, options.work if trained else None)
    return bench, *work(bench)


def compare_step(row, options):
    bench, ours, theirs = both_sides(row, options)
    pairs = [(seconds(ours, index), seconds(theirs, index)) for index in range(ROUNDS + 1)][1:]
    flops = median(count_flops(ours, index) for index in range(1, ROUNDS + 1, 3))
    result = {
        "ours": median(mine for mine, _ in pairs),
        "peer": median(other for _, other in pairs),
        "ratio": median(other / mine for mine, other in pairs),
    }
    result["share_of_limit"] = flops / result["ours"] / arithmetic_limit()
    peer = ["--peer", options.peer] if options.peer else []
    alone = ["--data", options.data, "--work", options.work, *peer, "--alone", row]
    result["gigabytes"] = run_python("-m", "benchmarks.compare", *alone)[1]
    if row == "beam_search":
        result["losses"], result["same_captions"] = bench.agreement()
    return result


def train_peer(options):
    if not (options.work / "peer.json").exists():
        run_python("-m", "benchmarks.peer", options.peer, "train", options.data / UCM, options.work)
    return max(json.loads((options.work / "peer.json").read_text()), key=lambda epoch: epoch["cider_d"])


def compare_cold_start(row, options):
    """The peer is timed to the end of its best epoch; we are timed to the end of the whole run."""
    recipe = row.split("_")[-1]
    best, model, cache = train_peer(options), options.work / recipe, options.work / "cache"
    for folder in (model, cache):
        shutil.rmtree(folder, ignore_errors=True)
    flags = ["--dataset", options.data / UCM, "--output_dir", model, "--cache_dir", cache, "--recipe", recipe]
    ours, gigabytes = run_python("-m", "modeling_rscap", "train", "pmm", *flags)
    history = json.loads((model / "history.json").read_text())
    cider_d = max(row.get("eval_cider_d", 0) for stage in history.values() for row in stage)
    scores = {"cider_d": cider_d, "peer_cider_d": best["cider_d"], "peer_epochs": best["epoch"]}
    return {"ours": ours, "peer": best["seconds"], "ratio": best["seconds"] / ours, "gigabytes": gigabytes, **scores}


def compare_captioning(row, options):
    """Whole processes, with the models from the cold start, on files that neither has seen."""
    folder = options.work / "files"
    folder.mkdir(exist_ok=True)
    for path in sorted((options.data / RSICD / "RSICD_images").iterdir())[::10][:FILES]:
        shutil.copy(path, folder)
    model = options.work / row.split("_")[-1]
    ours, gigabytes = run_python("-m", "modeling_rscap", "caption", folder, "--model", model)
    theirs, _ = run_python("-m", "benchmarks.peer", options.peer, "caption", folder, options.work)
    return {"ours": ours, "peer": theirs, "ratio": theirs / ours, "gigabytes": gigabytes}


ROWS = {
    **dict.fromkeys(("cold_start_quick", "cold_start_fast"), compare_cold_start),
    **dict.fromkeys(("caption_files_quick", "caption_files_fast"), compare_captioning),
    **dict.fromkeys(STEPS, compare_step),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--data", "--work", "--peer"):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), required=name != "--peer")
    parser.add_argument("--only", nargs="+", choices=ROWS, help="measure these rows again")
    # Our side in a process of its own, for its memory.
    parser.add_argument("--alone", choices=STEPS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.alone:
        ours = both_sides(options.alone, options)[1]
        for index in range(3):
            ours(index)
        return

    options.work.mkdir(parents=True, exist_ok=True)
    record = options.work / ("results.json" if options.peer else "results-plain.json")
    results = json.loads(record.read_text()) if record.exists() else {}
    possible = [row for row in ROWS if options.peer or row.startswith("cross_entropy")]
    for row in options.only or [row for row in possible if row not in results]:
        with redirect_stdout(sys.stderr):  # the peer prints its rewards
            results[row] = ROWS[row](row, options)
        record.write_text(json.dumps(results, indent=1))
    print(f"arithmetic limit: {arithmetic_limit() / 1e9:.0f} GFLOP/s\n")
    print("| work | peer, s | rscap, s | ratio | share of the limit | peak GB |\n|---|---|---|---|---|---|")
    for row, result in results.items():
        share = f"{result['share_of_limit']:.0%}" if "share_of_limit" in result else ""
        times = f"{result['peer']:.3g} | {result['ours']:.3g} | {result['ratio']:.1f}x"
        print(f"| {row} | {times} | {share} | {result['gigabytes']:.1f} |")


if __name__ == "__main__":
    main()
