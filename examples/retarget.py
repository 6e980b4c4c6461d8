"""Drives a robot hand from a camera or a recording, through dex-retargeting.

python examples/retarget.py webcam allegro_hand_right.yml dex-urdf/robots/hands
"""

import sys

from dex_retargeting.retargeting_config import RetargetingConfig

from topohand import HandTracker
from topohand.retargeting import reference_for


def main(source: str, config: str, urdf_folder: str, side: str = "right") -> None:
    RetargetingConfig.set_default_urdf_dir(urdf_folder)
    retargeting = RetargetingConfig.load_from_file(config).build()
    print("time", *retargeting.joint_names)
    for row in HandTracker().predict(source):
        # Without a hand there is no command, and the robot holds still.
        if hand := next((hand for hand in row.hands if hand.side == side), None):
            print(row.time, *retargeting.retarget(reference_for(hand, retargeting)).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
