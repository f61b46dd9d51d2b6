"""Choosing one of the paper's sequences and the folders it needs."""

from typing import Any

from PySide6.QtWidgets import QLineEdit, QWidget

from app.widgets.basics import STRETCH, Choice, label
from app.widgets.dialogs import Dialog, form, path_field
from duet_engine.spec.presets import sequences


class PresetDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        self.choice, self._about, self._form = (
            Choice(self._show, {name: name for name in sequences()}),
            label(role="dim", wrap=True),
            form(),
        )
        self.folders = {
            name: QLineEdit(placeholderText="Its folder") for item in sequences().values() for name in item.domains
        }
        for name, field in self.folders.items():
            self._form.addRow(name, path_field(field, f"The folder of {name}"))
            field.textChanged.connect(self._show)
        super().__init__(parent, "Start from a preset", "Build it", self.choice, self._about, self._form, STRETCH)
        self.setMinimumHeight(320)
        self._show()

    def _show(self) -> None:
        preset = sequences()[self.choice.value]
        self._about.setText(preset.about)
        for place, name in enumerate(self.folders):
            self._form.setRowVisible(place, name in preset.domains)
        self.confirm.setEnabled(all(self.folders[name].text().strip() for name in preset.domains))

    def document(self) -> dict[str, Any]:
        preset = sequences()[self.choice.value]
        return preset.document({name: self.folders[name].text().strip() for name in preset.domains})
