#ifndef KILN_NET_FILE_LIMIT_H
#define KILN_NET_FILE_LIMIT_H

/* Each connection is an open file, so this lets the process open as many as it may. Thread-safe. */
void kiln_raise_file_limit(void);

#endif
