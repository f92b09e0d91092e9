daemon_sources += files(
  'manifest.c',
  'prepare.c',
  'snapshot.c',
  'store.c',
)
