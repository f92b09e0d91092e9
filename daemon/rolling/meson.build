daemon_sources += files(
  'budget.c',
  'rolling.c',
  'window.c',
)
