"""How often a study of eight arms that don't differ finds a difference: `python -m benchmarks.false_verdicts`."""

from support.simulated_scores import share_of_false_findings

STUDIES = 1000

if __name__ == "__main__":
    for seed_sd, tell_seeds in ((0, False), (0.02, False), (0.02, True)):
        share = share_of_false_findings(STUDIES, seed_sd, tell_seeds=tell_seeds, arms=7, patients=60)
        print(f"luck in training {seed_sd}, {3 if tell_seeds else 1} seeds: {share:.1%}", flush=True)
