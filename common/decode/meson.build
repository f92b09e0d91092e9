common_sources += files(
  'core.c',
  'decode.c',
  'filter.c',
  'samples.c',
  'spe/layout.c',
  'spe/packet.c',
  'spe/parser.c',
  'spe/record.c',
  'spe/source.c',
  'spe/stream.c',
)
