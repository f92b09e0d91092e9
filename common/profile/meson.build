common_sources += files(
  'counters.c',
  'latency.c',
  'profile.c',
  'ranking.c',
  'rows.c',
  'setting.c',
  'sites.c',
  'summary.c',
)
