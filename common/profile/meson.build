common_sources += files(
  'counters.c',
  'latency.c',
  'names.c',
  'profile.c',
  'ranking.c',
  'rows.c',
  'setting.c',
  'sites.c',
  'summary.c',
)
