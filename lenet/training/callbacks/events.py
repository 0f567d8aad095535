"""A TensorBoard event file.

torch's SummaryWriter writes from a thread of its own, where a full disk ends in a traceback, and
files hyperparameters as a second run. Importing it also imports TensorFlow wherever that is
installed, which can crash the process. This writes the same records without it.
"""

import io
import json
import struct
import sys
import time
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.text.summary_v2 import text_pb
from torch import Tensor

MASK = 0xA282EAD8  # that the format adds to a rotated checksum


class EventFile:
    def __init__(self, folder: Path, steps_done: int) -> None:
        # TensorBoard reads a run's files in the order of their names.
        self.path: Path | None = folder / f"events.out.tfevents.{time.time():.6f}.lenet"
        self.pending = io.BytesIO()
        self._add(file_version="brain.Event:2")
        # Discards what an interrupted attempt logged after its last checkpoint.
        self._add(step=steps_done + 1, session_log=SessionLog(status=SessionLog.START))

    def settings(self, settings: dict[str, Any]) -> None:
        flat = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
        summary = hparams.hparams_pb(flat)
        # Runs of one group share a row, with the mean of their errors. A run of none has its own.
        plugin = summary.value[0].metadata.plugin_data
        content = HParamsPluginData.FromString(plugin.content)
        content.session_start_info.group_name = ""
        plugin.content = content.SerializeToString()
        self._add(summary=summary)
        # An indented block, so that a path or a class name is shown as it is, not as Markdown.
        lines = (f"    {name}: {json.dumps(value)}" for name, value in settings.items())
        self._add(summary=text_pb("settings/text_summary", "\n".join(lines)))

    def graph(self, graph: GraphDef) -> None:
        self._add(graph_def=graph.SerializeToString())

    def scalars(self, values: dict[str, float], step: int) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._add(step=step, summary=Summary(value=entries))

    def histogram(self, tag: str, tensor: Tensor, step: int) -> None:
        values = tensor.detach().to_dense().cpu().double().numpy()
        if not (values := values[np.isfinite(values)]).size:
            return
        counts, edges = np.histogram(values, bins=40)
        histogram = HistogramProto(
            **{"min": values.min(), "max": values.max(), "num": values.size},
            **{"sum": values.sum(), "sum_squares": np.square(values).sum()},
            bucket_limit=edges.tolist(),  # each bucket's upper end, so the first is empty
            bucket=[0, *counts.tolist()],
        )
        self._add(step=step, summary=Summary(value=[Summary.Value(tag=tag, histo=histogram)]))

    def picture(self, tag: str, picture: Image.Image, step: int) -> None:
        png = io.BytesIO()
        picture.save(png, "PNG", compress_level=1)
        image = Summary.Image(
            width=picture.width, height=picture.height, encoded_image_string=png.getvalue()
        )
        self._add(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def flush(self) -> None:
        """Logging never ends a run: after a failure it says so once, and stops."""
        if self.path:
            try:
                with self.path.open("ab") as file:
                    file.write(self.pending.getvalue())
            except OSError as error:
                print(f"TensorBoard logging has stopped: {error.strerror}", file=sys.stderr)
                self.path = None
        self.pending.seek(0)
        self.pending.truncate()

    def _add(self, **fields: Any) -> None:
        """A record is its length and its content, each with a checksum.

        TensorBoard's own writer sums in Python, which takes longer than drawing the pictures.
        """
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        for part in (struct.pack("<Q", len(event)), event):
            crc = google_crc32c.value(part)
            self.pending.write(part + struct.pack("<I", ((crc >> 15 | crc << 17) + MASK) % 2**32))
