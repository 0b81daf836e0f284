"""The headline benchmark's table and plot. A result has `seconds`, and a `curve` of (seconds, the new winner's AUC)."""

import numpy as np
from matplotlib.figure import Figure

TARGETS = {"default": 20, "tuned": 8}
TITLES = {"default": "Tune and torchmil, defaults", "tuned": "Tune and torchmil, tuned", "histotune": "histotune"}


def mean_curve(results):
    """Times and mean AUCs, from when every seed has a winner."""
    curves = [np.array(result["curve"]).T for result in results]
    times = np.unique(np.concatenate([seconds for seconds, _ in curves]))
    times = times[times >= max(seconds[0] for seconds, _ in curves)]
    return times, np.mean([scores[np.searchsorted(seconds, times, "right") - 1] for seconds, scores in curves], axis=0)


def reaching(results, target):
    """When the mean AUC first reaches `target`, and from when it stays there. Infinity for never."""
    times, scores = mean_curve(results)
    stays = np.minimum.accumulate(scores[::-1])[::-1]
    return [times[values >= target].min(initial=np.inf) for values in (scores, stays)]


def whole_time(results):
    return np.mean([result["seconds"] for result in results])


def report(by_arm, picture):
    """Print the tables, draw the plot, and say whether both targets are met for good."""
    print("\n| Arm | Whole search (s) | First winner (s) | Its AUC | Final AUC | By seed |\n" + "|---" * 6 + "|")
    for arm, results in by_arm.items():
        times, scores = mean_curve(results)
        seeds = ", ".join(f"{result['curve'][-1][1]:.3f}" for result in results)
        print(f"| {arm} | {whole_time(results):.0f} | {times[0]:.0f} | {scores[0]:.3f} | {scores[-1]:.3f} | {seeds} |")
    draw({arm: by_arm[arm] for arm in TITLES if arm in by_arm}).savefig(picture, dpi=110)
    print("\nA ratio is the peer's whole search over the time taken to reach its final AUC.")
    print("\n| Final AUC of | Reached by | First (s) | Ratio | For good (s) | Ratio |\n" + "|---" * 6 + "|")
    met = []
    for peer in filter(by_arm.__contains__, TARGETS):
        target, allowed = mean_curve(by_arm[peer])[1][-1], whole_time(by_arm[peer])
        for arm, results in by_arm.items():
            moments = reaching(results, target)
            cells = [f"{seconds:.0f} | {allowed / seconds:.1f}x" for seconds in moments]
            print(f"| {peer} | {arm} | {' | '.join(cells)} |")
            if arm == "histotune":
                met.append(allowed / moments[1] >= TARGETS[peer])
    return met == [True] * len(TARGETS)


def draw(by_arm):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (arm, results) in enumerate(by_arm.items()):
        lines = [(results, {"label": TITLES[arm], "linewidth": 2.2, "marker": "o", "markevery": [-1]})]
        for group, style in lines + [([one], {"alpha": 0.25, "linewidth": 0.8}) for one in results]:
            times, scores = mean_curve(group)
            end = max(whole_time(group), times[-1])
            axes.step([*times, end], [*scores, scores[-1]], where="post", color=f"C{number}", **style)
    axes.set(xscale="log", xlabel="Seconds since the command was given", ylabel="The winner's AUC on left-out patients")
    axes.set_xticks([10, 20, 50, 100, 200, 500], labels=["10", "20", "50", "100", "200", "500"])
    axes.legend(loc="lower right", frameon=False)
    return figure
