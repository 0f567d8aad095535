"""From files to their samples, with the values and the labels just as the files hold them.

formats         which reader a file needs, by its content
layout          which files of a folder or an archive make up a data set
text, parquet   tables, as Arrow batches; `table` chooses their columns, and `listed` their files
arrays, idx     NumPy's, MATLAB's and MNIST's files
folders         a folder of pictures for each class
published       what is known of the published sets
torch_dataset   a Dataset in memory
"""

import os

# Arrow's own allocator reserves a gigabyte at once, which counts against a limit on memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
