"""Ridge regression with many targets, some of whose values are missing."""

import torch
from torch import Tensor

REFITS = 12


class Ridge:
    """Decomposes x, (rows, features), once, after which each penalty is cheap. y may hold NaN."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.rows = max(1, len(x))
        powers, axes = torch.linalg.eigh((x.T @ x / self.rows).double())
        self.powers, self.axes = powers.clamp(min=0).to(x), axes.to(x)
        self.products = self.axes.T @ (x.T @ y.nan_to_num()) / self.rows
        has_gaps = y.isnan().any(1)
        self.x, self.missing = x[has_gaps] @ self.axes, y[has_gaps].isnan()

    def weights(self, penalty: float, prior: Tensor) -> Tensor:
        """The penalty pulls them toward `prior`, (features, targets).

        Missing targets take the fit's own values, which leaves them no say in the end.
        """
        x, shrunk = self.x, self.powers[:, None] + penalty
        known = self.products + penalty * self.axes.T @ prior
        weights = known / shrunk
        for _ in range(REFITS if len(x) else 0):
            weights = (known + x.T @ (x @ weights * self.missing) / self.rows) / shrunk
        found: Tensor = self.axes @ weights
        return found
