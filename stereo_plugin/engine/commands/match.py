"""`stereo-dsm match`: one rectified pair to a disparity map."""

import torch

from ...protocol.events import Progress, Report, Result
from ...protocol.jobs.match import Match
from ...protocol.messages import Message, UserError
from ..core.grid import Grid
from ..formats.cog import write_cog
from ..formats.images import Image, open_image
from ..formats.outputs import Outputs
from ..formats.records import portable
from ..matching.matcher import Matcher
from ..matching.memory import forget_shapes

_MOST_MEGAPIXELS = 500


def run(job: Match, report: Report) -> Result:
    forget_shapes()
    with Outputs(inputs=[job.left, job.right, job.model]) as outputs:
        draft = outputs.claim(job.output)
        confidence_draft = outputs.claim(job.confidence) if job.confidence else None
        images = open_image(job.left), open_image(job.right)
        left, right = read_pair(*images)
        matcher = Matcher.load(job.model, job.device, report)
        search = job.range or matcher.find_range(left, right)
        right = matcher.align_rows(left, right, search)
        matches = matcher.match(
            left, right, search, lambda *share: report(Progress(Message("Matching"), *share))
        )
        kept = 100 * (1 - matches.disparity.isnan().count_nonzero().item() / left.numel())
        del left, right

        grid = images[0].grid or Grid.of_pixels(images[0].width, images[0].height)
        record = {"images": [job.left, job.right], "model": job.model, "range": search}
        record = portable(record, job.output)
        write_cog(draft, grid, matches.disparity.cpu().numpy(), bands=("disparity",), record=record)
        if confidence_draft:
            confidence = matches.confidence.cpu().numpy()
            write_cog(confidence_draft, grid, confidence, bands=("confidence",), record=record)
    summary = Message(
        "Matched {kept:.1f} % of the pixels, searching disparities from {lowest} to {highest}.",
        kept=kept,
        lowest=search[0],
        highest=search[1],
    )
    values = {"output": job.output, "confidence": job.confidence, "range": search, "kept": kept}
    return Result(values, [summary])


def read_pair(left: Image, right: Image) -> tuple[torch.Tensor, torch.Tensor]:
    """Both images as grey tensors, once they are known to be a pair that can be matched."""
    if (left.width, left.height) != (right.width, right.height):
        raise UserError(
            "unequal_sizes",
            "{left} and {right} differ in size, so they are not a rectified pair. "
            "For orthophotos or frames, use reconstruct.",
            left=left.source,
            right=right.source,
        )
    if left.width * left.height > _MOST_MEGAPIXELS * 1e6:
        raise UserError(
            "too_large",
            "{name} has more than {limit} megapixels. Cut the pair into bands of rows.",
            name=left.source,
            limit=_MOST_MEGAPIXELS,
        )
    return _textured(left), _textured(right)


def _textured(image: Image) -> torch.Tensor:
    grey = torch.from_numpy(image.read_grey())
    if not (grey.diff().abs_() > 0).any():
        raise UserError(
            "blank_image",
            "{name} is empty or of one colour. Choose another image.",
            name=image.source,
        )
    return grey
