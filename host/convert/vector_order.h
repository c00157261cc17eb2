/* The weights of norms and of learned slopes, where no name or map has found them. */
#ifndef MGPU_HOST_CONVERT_VECTOR_ORDER_H
#define MGPU_HOST_CONVERT_VECTOR_ORDER_H

#include "host/convert/found_layers.h"
#include "host/convert/var_map.h"
#include "host/network/network.h"

/* The nth such node of one size takes the file's nth unclaimed vector of that size, if there are as
 * many of each and the file's names give their order. Else they stay unmatched. It comes after the
 * dense layers, since where those are numbered with a vector, it must lie between the same ones. */
void mgpu_match_vectors(const mgpu_network *network, const mgpu_layers *layers,
                        const mgpu_renaming *renamings, mgpu_match *matches);

#endif
