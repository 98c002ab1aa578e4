"""Installs the top-level ``configs`` and ``projects`` directories inside the package."""

from setuptools import find_packages, setup

DATA_PACKAGES = {"mmgdv.configs": "configs", "mmgdv.projects": "projects"}

setup(
    packages=[*find_packages(include=["mmgdv", "mmgdv.*"]), *DATA_PACKAGES],
    package_dir=DATA_PACKAGES,
    package_data={
        "mmgdv": ["py.typed", "*/*.html", "pretrained/*", "review_app/static/*"],
        **{name: ["**/*.py", "**/*.csv"] for name in DATA_PACKAGES},
    },
    include_package_data=False,
)
