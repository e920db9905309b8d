"""One case of a reader pack, as panes for the viewer."""

import numpy as np

from TumorTransformerLib.imaging.display import PLANES
from TumorTransformerLib.reading.images import painted_boxes, read_image
from TumorTransformerLib.reading.pack import Pack, Suggestion

from .viewer import MOST_VIEWS, Focus, Layer, Pane, Viewer

# Values in Slicer's Labels colour table.
_MARKER, _SUGGESTED = 8, 4
# A dot would hide a small lesion in a volume, so that gets a frame. On a picture a frame would pass for a box.
_DOT_SHARE_OF_PICTURE, _FRAME_REACH_MM = 0.006, 12.0
_MAP_VISIBLE_FROM = 0.25


class PackCase:
    def __init__(self, pack: Pack, code: str, suggestion: Suggestion | None = None) -> None:
        self.code, self.views = code, pack.views[code]
        self.panes = [self._pane(pack, index, suggestion) for index in range(len(self.views))]
        self.grid = self.panes[0].background.volume.grid
        if pack.boxes and min(self.grid.shape) > 1:
            # A box in a volume has a depth to check.
            first = self.panes[0]
            self.panes[1:1] = [
                Pane(f"{first.title}, {plane.lower()}", first.background, plane, label=first.label)
                for plane in PLANES
                if plane != first.plane
            ]
        self.pages = -(-len(self.panes) // MOST_VIEWS)
        self.marker = self.views[0].marker_mm

    @property
    def hasOverlays(self) -> bool:
        return any(pane.label or pane.foreground for pane in self.panes)

    def show(self, viewer: Viewer, page: int, withOverlays: bool) -> None:
        panes = self.panes[page * MOST_VIEWS :][:MOST_VIEWS]
        corners = np.concatenate([pane.background.volume.grid.corners_mm for pane in panes])
        if min(self.grid.shape) == 1:
            centre, field = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0).max()
        else:
            centre, field = np.array(self.marker or self.grid.centre_mm), self.grid.size_mm.max()
        bare = [Pane(pane.title, pane.background, pane.plane) for pane in panes]
        viewer.show(panes if withOverlays else bare, Focus((self, page), centre.tolist(), float(field)))

    def _pane(self, pack: Pack, index: int, suggestion: Suggestion | None) -> Pane:
        view, image = self.views[index], read_image(pack.image_path(self.code, index))
        pane, boxes = Pane(view.title, Layer(view.title, image, view.window), view.plane), {}
        if suggestion and view.title in suggestion.boxes:
            boxes[_SUGGESTED] = suggestion.boxes[view.title]
        if view.marker_mm:
            isPicture = min(image.grid.shape) == 1
            reach = _DOT_SHARE_OF_PICTURE * image.grid.size_mm.max() if isPicture else _FRAME_REACH_MM
            boxes[_MARKER] = [*np.subtract(view.marker_mm, reach), *np.add(view.marker_mm, reach)]
        if boxes:
            pane.label = Layer(f"Marks on {view.title}", painted_boxes(boxes, image.grid), style="label")
        if suggestion and view.title in suggestion.maps:
            evidence = read_image(pack.map_path(self.code, index))
            top = max(float(evidence.voxels.max()), 1e-12)
            name = f"Evidence on {view.title}"
            pane.foreground = Layer(name, evidence, (0, top), "heat", visibleFrom=_MAP_VISIBLE_FROM * top)
            pane.opacity = 0.4
        return pane
