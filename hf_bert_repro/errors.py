"""The command line reports these failures as a short message and an exit code, with no traceback."""


class BertReproError(Exception):
    """A failure with a known cause. The message names the cause and the remedy."""

    exit_code = 1


class UserError(BertReproError, ValueError):
    """A file, a flag or a recipe cannot be used as given."""

    exit_code = 2


class RunFailed(BertReproError):
    """Work that had started could not go on, as when a model diverges, a disk fills or an upload is refused."""


class Diverged(RunFailed):
    """The loss, the weights or the outputs are no longer numbers."""


class RunInterrupted(BertReproError):
    """A signal stopped the run after a checkpoint was saved. The same command resumes it."""

    exit_code = 75  # EX_TEMPFAIL: "try again"
