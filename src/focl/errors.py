"""The exceptions that focl raises."""

from focl.terminal import inert


class Error(Exception):
    """The base of every focl exception."""

    def __init__(self, message: str = "") -> None:
        super().__init__(inert(message))  # It may quote names and source, and goes to a terminal.


class DeviceError(Error):
    """No device fits, or the driver refused an operation with the status named `code`."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class WaitTimeoutError(DeviceError, TimeoutError):
    """A wait reached its timeout. The work goes on, and can be waited for again."""


class CompileError(Error):
    """A program could not be loaded or built."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = inert(log)


class ArgumentError(Error, TypeError, ValueError):
    """A call was refused before it reached the device."""


class OutOfRangeError(ArgumentError, IndexError):
    """An index lies outside an array."""


class UnknownKernelError(ArgumentError, AttributeError, KeyError):
    """A program has no kernel of that name."""

    __str__ = ArgumentError.__str__  # KeyError would put the message in quotes.


class UnknownSizeError(ArgumentError, KeyError):
    """A program declares no size of that name."""

    __str__ = ArgumentError.__str__


class OutOfMemoryError(Error, MemoryError):
    """An allocation does not fit on the device."""


class KernelError(Error):
    """An assertion or a bounds check failed inside a kernel."""


class UnreadAxisError(KernelError, ArgumentError):
    """A launch has an axis that its kernel never asks about, so its items repeat each other."""
