"""Recorded predictions and their outcomes, in the state directory.

    records/<model>/recording.json    its presence turns recording on
    records/<model>/inbox/            segments, to which serving processes append
    records/<model>/chunks/           Parquet files, into which a runner moves the segments
    records/<model>/catalog.json      lists the chunks. Replacing it commits a change
    records/<model>/lost              how many predictions could not be written
    records/<model>/performance.json  the served version's last report, for /metrics

A serving worker uses `folder`, `segments`, `recorder` and `answers`. The other modules load polars.
"""
