"""How much the reader takes. Each limit is well above real use, and is met with a message."""

# A year of 5-minute readings from 30,000 sensors is about 250 GB of CSV.
MOST_BYTES_STREAMED = 10**12
# Workbooks, JSON and vector files cannot be read in pieces, and grow tenfold in memory.
MOST_BYTES_WHOLE = 10**9
MOST_ROWS_IN_MEMORY = 50_000_000
# A wide table of 30,000 sensors with six quantities each has lines of about 3 million.
MOST_LINE_CHARACTERS = 16_000_000

CHUNK_ROWS = 250_000
