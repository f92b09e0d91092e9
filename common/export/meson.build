common_sources += files(
  'export.c',
  'json_lines.c',
  'perf.c',
  'perf_export.c',
  'perf_samples.c',
  'perf_spe.c',
  'records.c',
)
