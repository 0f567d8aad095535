"""From files to their samples, with the values and the labels just as the files hold them.

assembly       the parts that the readers find → one Dataset, with the classes of their `labels`
layout         which files of a folder or an archive make up a data set
files          a file's bytes and its format; a .zip as a folder in memory
table_files    CSV, workbooks and Parquet; `table` decodes their cells, by what the `columns` hold
arrays         NumPy's, MATLAB's and MNIST's files
folders        a folder of pictures for each class
published      what is known of the published sets; `downloads` fetches those that have a name
torch_dataset  a Dataset in memory
"""

import os

# Arrow's own allocator reserves a gigabyte at once, which counts against a limit on memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
