"""The tasks that there are, by the name that a manifest and a report give them."""

from sightcheck.runtime.tasks.base import Task
from sightcheck.runtime.tasks.classification import ClassificationTask
from sightcheck.runtime.tasks.detection.task import DetectionTask
from sightcheck.runtime.tasks.detection.unlabelled import UnlabelledDetection
from sightcheck.runtime.tasks.segmentation.task import SegmentationTask
from sightcheck.runtime.tasks.segmentation.unlabelled import UnlabelledSegmentation
from sightcheck.runtime.tasks.unlabelled_classification import UnlabelledClassification

TASKS: dict[str, type[Task]] = {task.name: task for task in (ClassificationTask, SegmentationTask, DetectionTask)}
WITHOUT_LABELS: dict[str, type[Task]] = {
    task.name: task for task in (UnlabelledClassification, UnlabelledSegmentation, UnlabelledDetection)
}
