"""From files to their samples, with the values and the labels just as the files hold them.

assembly                  the parts that the readers find → one Dataset
layout                    which files of a folder or an archive make up a data set
archive                   a .zip as a folder in memory
formats                   which reader a file needs, and which file has its labels
text, workbook, parquet   tables; `table` decodes them, by the `columns` and the `listed` files
arrays, idx               NumPy's, MATLAB's and MNIST's files
folders                   a folder of pictures for each class
published                 what is known of the published sets
downloads                 fetching those that have a name
torch_dataset             a Dataset in memory
"""

import os

# Arrow's own allocator reserves a gigabyte at once, which counts against a limit on memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
