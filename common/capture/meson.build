common_sources += files(
  'capture.c',
  'image.c',
  'perf_record.c',
  'sideband.c',
  'space.c',
  'timebase.c',
  'timeline.c',
)
