cmake_minimum_required(VERSION 3.20)

project(PrepAblation)

set(EXTENSION_HOMEPAGE "https://github.com/SlicerPrepAblation/SlicerPrepAblation")
set(EXTENSION_CONTRIBUTORS "The SlicerPrepAblation developers")
set(EXTENSION_DESCRIPTION "Segments gliomas in brain MRI, from the DICOM database to a corrected mask and a report, and shows which preprocessing matters on your own patients. A research tool, not a medical device.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/SlicerPrepAblation/SlicerPrepAblation/main/Resources/Icons/PrepAblation.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/SlicerPrepAblation/SlicerPrepAblation/main/Resources/Screenshots/correct.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Slicer installs only the files that it is told of, so they are listed from the tree.
macro(prepablation_list_files)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
    *.html *.json *.png *.safetensors requirements*.txt)
endmacro()

add_subdirectory(SlicerPrepAblation)
add_subdirectory(Modules/PrepAblationSegment)
add_subdirectory(Modules/PrepAblationPreprocess)
add_subdirectory(Modules/PrepAblationFusion)
add_subdirectory(Modules/PrepAblationStudy)
add_subdirectory(Modules/PrepAblationReview)
add_subdirectory(Modules/PrepAblationAudit)

file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} Resources/Studies/*.toml)
slicerMacroBuildScriptedModule(NAME PrepAblationTemplates RESOURCES ${templates})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
