"""Input that the report pages must escape."""

MARKUP = """"'></script><img src=x onerror="document.title='ran'">{{ 7*7 }}&amp;"""
