"""What a scene holds: hands, their poses and grasps, bodies, objects and rooms."""
