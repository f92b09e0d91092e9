common_sources += files(
  'clock.c',
  'cpulist.c',
  'error.c',
  'file.c',
  'json.c',
  'map.c',
  'units.c',
  'vec.c',
)
