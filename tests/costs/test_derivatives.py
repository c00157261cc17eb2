"""What derivatives cost, on a simulated H100. These are not timings."""

import unittest

from test_defaults import WORKLOADS
from test_fused import COMMITTEE, kernels


def total(listed, count):
    return sum(kernel[count] for kernel in listed)


class Jacobians(unittest.TestCase):
    def test_narrow_networks_and_ensembles_take_two_launches(self):
        narrow = [(WORKLOADS[name], 1) for name in ("closure", "optics", "transport", "field")]
        for network, members in [*narrow, (COMMITTEE, 20)]:
            with self.subTest(network):
                listed = kernels(network, 9, 132, members=members, call="jacobian")
                self.assertEqual(total(listed, "launches"), 2, listed)

    def test_they_issue_few_predictions_of_instructions(self):
        for name, most in [("transport", 12), ("field", 3)]:
            with self.subTest(name):
                prediction, jacobian = (
                    total(kernels(WORKLOADS[name], 256, 1, call=call), "warp_instructions")
                    for call in ("predict", "jacobian")
                )
                self.assertTrue(1 < jacobian / prediction <= most, jacobian / prediction)


if __name__ == "__main__":
    unittest.main()
