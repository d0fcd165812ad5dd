/* A request's way through a socket, by kiln_now_ns. A moment that has not come is 0. */
#ifndef KILN_BASE_WIRE_TIMES_H
#define KILN_BASE_WIRE_TIMES_H

#include <stdint.h>

typedef struct kiln_wire_times {
  uint64_t begun;    /* its headers had been read */
  uint64_t whole;    /* and its body */
  uint64_t answered; /* the reply was ready to be sent */
} kiln_wire_times;

#endif
