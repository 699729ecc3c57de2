"""Make SIGTERM and SIGHUP stop a command as Ctrl-C does."""

received_signals: list[int] = []


def handle_stop_signal(signal_number: int, frame: object) -> None:
    """Raise `KeyboardInterrupt`, since Ray reports a `SystemExit` during a call as a failure."""
    received_signals.append(signal_number)
    raise KeyboardInterrupt
