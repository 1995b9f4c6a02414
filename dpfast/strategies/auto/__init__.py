"""The method for requests that leave a bound to dpfast. docs/accuracy.md explains it."""

from dpfast.strategies.auto.method import AutoMethod

__all__ = ["AutoMethod"]
