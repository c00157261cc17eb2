/* An ensemble's first member as a single network, whose names lack "member0/". A warm start
 * matches that one, and the other members follow. */
#ifndef MGPU_HOST_CONVERT_FIRST_MEMBER_H
#define MGPU_HOST_CONVERT_FIRST_MEMBER_H

#include "host/convert/source.h"
#include "host/network/network.h"

/* It borrows from the whole, which may be a single network itself. Free its list of parameters. */
mgpu_status mgpu_first_member_of_network(const mgpu_network *whole, mgpu_network *first);

/* Likewise, but only of an ensemble. After a failure too, free its layers. */
mgpu_status mgpu_first_member_of_source(const mgpu_source *whole, mgpu_layer_hints hints,
                                        mgpu_source *first);

/* The member's weight that stands where `of_first` does, which may be NULL. It is ignored if that
 * one is. */
mgpu_status mgpu_weight_of_member(mgpu_source *whole, const mgpu_weight *of_first, int member,
                                  const mgpu_weight **own);

#endif
