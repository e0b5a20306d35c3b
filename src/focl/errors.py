"""The exceptions that focl raises."""


class Error(Exception):
    """The base of every focl exception."""


class DeviceError(Error):
    """No device fits, or the driver refused an operation."""


class WaitTimeoutError(DeviceError, TimeoutError):
    """A wait reached its timeout. The work goes on, and can be waited for again."""


class CompileError(Error):
    """A program could not be loaded or built."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class ArgumentError(Error, TypeError, ValueError):
    """A call was refused before it reached the device."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation does not fit on the device."""


class KernelError(Error):
    """An assertion or a bounds check failed inside a kernel."""
