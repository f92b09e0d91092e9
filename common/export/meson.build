common_sources += files(
  'export.c',
  'json_lines.c',
  'perf.c',
  'perf_etm.c',
  'perf_export.c',
  'perf_samples.c',
  'perf_spe.c',
  'records.c',
  'records_branch.c',
  'records_etm.c',
)
