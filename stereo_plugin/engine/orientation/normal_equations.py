"""The normal equations of a bundle adjustment, with the points eliminated (Schur complement)."""

import numpy as np
from scipy.sparse import bsr_array, csr_array, diags_array, sparray
from scipy.sparse.linalg import splu


class ReducedNormals:
    """Of a normal matrix whose unknowns from `split` on are points that no equation links."""

    def __init__(self, normal: sparray, split: int, damping: float) -> None:
        """`damping` is Marquardt's. Unknowns that nothing observes are held at zero."""
        whole = csr_array(normal)
        diagonal = whole.diagonal()
        whole = csr_array(whole + diags_array(np.where(diagonal > 0, damping * diagonal, 1)))
        points = whole[split:, split:].tobsr((3, 3))
        self._inverse = bsr_array((np.linalg.inv(points.data), points.indices, points.indptr))
        self._mixed, self._split = whole[split:, :split], split
        self.matrix = csr_array(
            whole[:split, :split] - self._mixed.T @ (self._inverse @ self._mixed)
        )

    def reduced(self, sides: np.ndarray) -> np.ndarray:
        """Right-hand sides of the whole system, as those of `matrix`."""
        return sides[: self._split] - self._mixed.T @ (self._inverse @ sides[self._split :])

    def solve(self, sides: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
        """All unknowns. Of those before the points, the ones that are not `free` stay zero."""
        chosen = np.arange(self._split) if free is None else np.flatnonzero(free)
        cameras = np.zeros_like(sides[: self._split])
        if len(chosen):
            matrix = self.matrix[chosen][:, chosen].tocsc()
            factors = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            cameras[chosen] = factors.solve(self.reduced(sides)[chosen])
        points = self._inverse @ (sides[self._split :] - self._mixed @ cameras)
        return np.concatenate([cameras, points])
