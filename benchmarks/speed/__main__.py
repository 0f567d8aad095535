"""Time the contenders in turns, and print a Markdown table for each task.

- After warming up, the contenders take short turns in one process. The tables give the median and
  the quartiles of the rounds. "Best stock" is the fastest of the stock contenders.
- A step is the forward pass, the default recipe's loss, the backward pass and AdamW. The stock
  model is LeNet-5 with the same sparse C3, in `torch.nn.functional` with a fused AdamW.
- `lenet.accelerate` runs under autograd with torch's optimiser, as in a user's own loop. The
  trainer's step has neither, and also fetches and distorts its batch.
- The arithmetic limit is the rate of a large float32 matrix product, measured in the same run.
  "Of the limit" counts only the multiply-adds that the network needs.
- Memory is the peak of a fresh process; for a single layer, what the layer adds to that peak.
- Our epoch is a whole default run, with validation, dashboard, checkpoints and the final test,
  divided by its epochs. The usual script feeds the stock model from a DataLoader without workers.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

from benchmarks.speed.contenders import STOCK, Timed, contenders
from benchmarks.speed.epochs import our_epoch, usual_epoch
from benchmarks.speed.layers import LINES, STRIDED, strided_contenders, string_contenders
from benchmarks.speed.memory import in_a_fresh_process, peak_megabytes, strided_megabytes
from benchmarks.speed.networks import FORWARDS, NETWORKS, first_call, network_contenders
from lenet.training.team import choose_device

TASKS = {"step128": (True, 128), "step1": (True, 1), "inference1000": (False, 1000)}
TURN = 0.15  # seconds that a contender runs before the next has its turn

# Multiply-adds for one sample in C1, C3, C5, F6 and the RBF units. The backward pass does each
# twice more, for dx and dw, except that nobody needs C1's dx.
C1, LATER = 6 * 25 * 28**2, 60 * 25 * 10**2 + 120 * 400 + 84 * 120 + 10 * 84
MULTIPLY_ADDS = {False: C1 + LATER, True: 2 * C1 + 3 * LATER}


def take_turns(
    calls: dict[str, Timed], rounds: int, device: torch.device
) -> dict[str, list[float]]:
    """Seconds a call, once for each round."""

    def timed(call: Timed, repeats: int) -> float:
        wait: Callable[[], None] = torch.get_device_module(device).synchronize
        wait()
        started = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - started) / repeats

    for call in calls.values():
        timed(call, 3)  # compiles
    repeats = {name: max(3, round(TURN / timed(call, 2))) for name, call in calls.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.03)  # lets the previous contender's threads stop spinning
            timed(call, 1)
            times[name].append(timed(call, repeats[name]))
    return times


def arithmetic_rate(device: torch.device) -> float:
    """Multiply-adds a second in a large float32 product: the better of torch's two libraries."""
    side = 1024 if device.type == "cpu" else 4096
    a = torch.randn(side, side, device=device)
    calls: dict[str, Timed] = {"matmul": lambda: a @ a}
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        packed = a.to_mkldnn()
        calls["oneDNN"] = lambda: torch.nn.functional.linear(packed, packed)
    return side**3 / min(min(times) for times in take_turns(calls, 5, device).values())


def spread(times: list[float], unit: float) -> str:
    low, middle, high = (unit * t for t in statistics.quantiles(times, n=4, method="inclusive"))
    return f"{middle:.3g} | {low:.3g}–{high:.3g}"


def compare(task: str, options: argparse.Namespace, device: torch.device, rate: float) -> None:
    training, size = TASKS[task]
    makers = contenders(training, device)
    calls = {name: make(training, size, device) for name, make in makers.items()}
    times = take_turns(calls, options.rounds, device)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    eager, best = medians[STOCK[0]], min(medians[name] for name in STOCK)
    title = f"{'Training step' if training else 'Inference'}, batch {size:,}"
    print(f"\n| {title} | ms | Quartiles | × eager | × best stock | Of the limit | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, median in medians.items():
        memory = "" if options.no_memory else f"{peak_megabytes(name, training, size, device):,.0f}"
        share = size * MULTIPLY_ADDS[training] / rate / median
        print(
            f"| {name} | {spread(times[name], 1000)} | {eager / median:.2f} | {best / median:.2f} "
            f"| {share:.1%} | {memory} |",
            flush=True,
        )


def compare_epochs(device: torch.device) -> None:
    usual, ours = zip(*((usual_epoch(device), our_epoch(device)) for _ in range(3)), strict=True)
    ratio = statistics.median(usual) / statistics.median(ours)
    print("\n| A whole default epoch | s | Quartiles | × usual |\n|---|--:|--:|--:|")
    print(f"| DataLoader and transforms | {spread(list(usual), 1)} | 1.00 |")
    print(f"| lenet train | {spread(list(ours), 1)} | {ratio:.2f} |")


def compare_networks(rounds: int) -> None:
    print("\n| Both passes, batch 128 | Stock, ms | Channels-last, ms | Accelerated, ms ", end="")
    print("| × best stock | With our layers |\n|---|--:|--:|--:|--:|--:|")
    for name in FORWARDS | NETWORKS:
        times = take_turns(network_contenders(name, 128), rounds, torch.device("cpu"))
        stock, turned, fast, ours = (1000 * statistics.median(t) for t in times.values())
        best = min(stock, turned)
        print(
            f"| {name} | {stock:.3g} | {turned:.3g} | {fast:.3g} | {best / fast:.2f} "
            f"| {best / ours:.2f} |",
            flush=True,
        )


def compare_first_calls() -> None:
    print("\n| The first call, with the kernels cached | s |\n|---|--:|")
    for name in "d2l's LeNet", "A tutorial's LeNet", "pytorch/examples", "Two residual blocks":
        print(f"| {name} | {in_a_fresh_process(first_call, name):.2f} |", flush=True)


def milliseconds(calls: dict[str, Timed], rounds: int) -> list[str]:
    times = take_turns(calls, rounds, torch.device("cpu"))
    return [f"{1000 * statistics.median(seconds):.3g}" for seconds in times.values()]


def compare_layers(options: argparse.Namespace) -> None:
    print("\n| Both passes | Stock, ms | Ours, ms | Stock, MB | Ours, MB |\n|---|--:|--:|--:|--:|")
    for name, sizes in STRIDED.items():
        cells = milliseconds(calls := strided_contenders(*sizes), options.rounds)
        if not options.no_memory:
            cells += [f"{in_a_fresh_process(strided_megabytes, who, sizes):.0f}" for who in calls]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\n| Both passes, ms | `F.ctc_loss` | The Functions | The kernel |\n|---|--:|--:|--:|")
    for name, line in LINES.items():
        print(f"| {name} | {' | '.join(milliseconds(string_contenders(*line), options.rounds))} |")


def main() -> None:
    everything = [*TASKS, "networks", "first", "layers", "epoch"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tasks", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=11, choices=range(2, 100), metavar="N")
    parser.add_argument("--no-memory", action="store_true", help="skip the slow memory column")
    options = parser.parse_args()
    device = choose_device(options.device)
    rate = arithmetic_rate(device)
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(
        f"torch {torch.__version__}, {where}, {torch.get_num_threads()} threads. "
        f"The arithmetic limit is {2 * rate / 1e9:,.0f} GFLOP/s."
    )
    for task in options.tasks:
        if task == "epoch":
            compare_epochs(device)
        elif task == "layers":
            compare_layers(options)
        elif task == "first":
            compare_first_calls()
        elif task == "networks":
            compare_networks(options.rounds)
        else:
            compare(task, options, device, rate)


if __name__ == "__main__":
    main()
