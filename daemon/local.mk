libproto_a_SOURCES += proto/client.c proto/client.h proto/protocol.c proto/protocol.h
