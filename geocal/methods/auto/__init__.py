"""The default method: the published chain with every link hardened. See docs/method.md."""

from geocal.methods.auto.window import AutoMethod

__all__ = ["AutoMethod"]
