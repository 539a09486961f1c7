"""Why orthophotos cannot be calibrated, and what to ask the supplier for."""

from ....protocol.messages import Message, UserError


def flat(images: Message | str) -> UserError:
    return UserError(
        "calibration_flat",
        "{images}: too little parallax where there is a reference, so the cameras cannot be found. "
        "The land is flat, or these are true orthophotos. Ask the supplier for the camera "
        "positions, and for one orthophoto per frame.",
        images=images,
    )


def other_surface(images: Message) -> UserError:
    return UserError(
        "calibration_surface",
        "No cameras make {images} agree with the reference. The orthophotos were probably made on "
        "some other surface, or in another height datum. Ask the supplier for the DEM that they "
        "were projected on, and for the camera positions.",
        images=images,
    )


def weak(images: Message) -> UserError:
    return UserError(
        "calibration_weak",
        "The reference does not fix the cameras of {images}: it shares too few buildings or hills "
        "with them. Give a reference that covers more of their overlap, or ask the supplier for "
        "the camera positions.",
        images=images,
    )


def no_reference(reference: Message) -> UserError:
    return UserError(
        "calibration_no_reference",
        "{reference} has too few points where the images overlap. Choose the tiles that cover "
        "them.",
        reference=reference,
    )
