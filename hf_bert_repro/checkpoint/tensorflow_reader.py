"""This script copies a TensorFlow checkpoint's variables into a NumPy archive.

It has a process of its own, so that TensorFlow's native libraries, logs and memory never meet torch's.
"""

import re
import sys
from typing import Any

import numpy as np
import tensorflow as tf

prefix, archive, skip = sys.argv[1:]
try:
    reader = tf.train.load_checkpoint(prefix)
    names = [name for name in reader.get_variable_to_shape_map() if not re.search(skip, name)]
    variables: dict[str, Any] = {name: np.asarray(reader.get_tensor(name), np.float32) for name in names}
    np.savez(archive, **variables)
except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
    sys.exit(" ".join(str(error).split()))
