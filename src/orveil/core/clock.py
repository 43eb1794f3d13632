"""Times as people read them."""


def clock(time: float) -> str:
    """Such as 1:05.2, or 2:01:05.2."""
    minutes, tenths = divmod(round(max(time, 0) * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{hours}:{tenths / 10:04.1f}"
