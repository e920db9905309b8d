cmake_minimum_required(VERSION 3.16.3...3.28.0 FATAL_ERROR)

project(TumorTransformer)

# The repository's public address stands once, in the catalogue entry.
file(STRINGS TumorTransformer.json address REGEX "scm_url")
string(REGEX REPLACE ".*\"(https://.*)\\.git\".*" "\\1" EXTENSION_HOMEPAGE "${address}")

set(EXTENSION_CONTRIBUTORS "The TumorTransformer developers")
set(EXTENSION_DESCRIPTION "From scans and a spreadsheet to a cross-validated lesion classifier, its maps and reader studies. For research only.")
set(EXTENSION_ICONURL "${EXTENSION_HOMEPAGE}/raw/main/TumorTransformer/Resources/Icons/TumorTransformer.png")
set(EXTENSION_SCREENSHOTURLS "${EXTENSION_HOMEPAGE}/raw/main/docs/slicer-predict.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(TumorTransformer)

# From here, so that the library keeps its folder. The Install button reads pyproject.toml.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} TumorTransformerLib/*.py)
file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} TumorTransformerLib/*.html TumorTransformerLib/*.css)
slicerMacroBuildScriptedModule(NAME TumorTransformerLib SCRIPTS ${scripts} RESOURCES ${pages} pyproject.toml)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
