import forestep
from forestep.cli.options import Data, ModelName, OutModel, Seed, Study, print_notes


def command(
    study: Study,
    out: OutModel,
    data: Data = None,
    model: ModelName = None,
    seed: Seed = None,
) -> None:
    """Fit a model on all of a study's recordings."""
    about = forestep.train(study, data, model=model, seed=seed, out=out).about
    print_notes(about["notes"])
    recordings = f"{len(about['recordings'])} {'simulated ' * about['simulated']}recordings"
    print(f"Wrote {out}: {about['model']}, fitted on {recordings} of {', '.join(about['subjects'])}.")
    if "wearer" in about:
        print("It has seen one person, and is for that wearer only.")
