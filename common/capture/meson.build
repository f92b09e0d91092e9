common_sources += files(
  'aux_chunks.c',
  'capture.c',
  'image.c',
  'perf_metadata.c',
  'perf_reader.c',
  'perf_record.c',
  'perf_stream.c',
  'sideband.c',
  'space.c',
  'timebase.c',
  'timeline.c',
)
