"""The exceptions. Each message names the place, the cause and the fix."""


class FeedmillError(Exception):
    """The base of Feedmill's errors."""


class PipelineError(FeedmillError, ValueError):
    """A pipeline is not valid."""


class ConversionError(PipelineError):
    """A transform has no equivalent that gives the same pixels."""


class JobError(FeedmillError, ValueError):
    """A loader's arguments or its dataset were refused."""


class CheckpointError(FeedmillError, ValueError):
    """A state does not belong to this loader."""


class BadSampleError(FeedmillError):
    """Files could not be decoded."""


class ClusterError(FeedmillError):
    """The cluster could not start, or failed at a batch again and again."""


class WaitTimeout(ClusterError, TimeoutError):
    """Nothing arrived within the loader's timeout. Iterating again waits again."""
