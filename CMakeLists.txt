cmake_minimum_required(VERSION 3.20)

project(PrepAblation)

set(EXTENSION_HOMEPAGE "https://github.com/SlicerPrepAblation/SlicerPrepAblation")
set(EXTENSION_CONTRIBUTORS "The SlicerPrepAblation developers")
set(EXTENSION_DESCRIPTION "Segments gliomas and MS lesions in brain MRI, from the DICOM database to a corrected mask and a report, and shows which preprocessing matters on your own patients. A research tool, not a medical device.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/SlicerPrepAblation/SlicerPrepAblation/main/Resources/Icons/PrepAblation.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/SlicerPrepAblation/SlicerPrepAblation/main/Resources/Screenshots/correct.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Slicer installs only the files that it is told of, so they are listed from the tree.
macro(prepablation_list_files)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
  list(FILTER resources EXCLUDE REGEX "[.]py$|__pycache__|CMakeLists[.]txt|(^|/)[.]")
endmacro()

# A module, with Slicer's generic tests and its own self test under CTest.
macro(prepablation_add_module name)
  prepablation_list_files()
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${name}.py)
  endif()
endmacro()

add_subdirectory(SlicerPrepAblation)
foreach(module Segment Follow Preprocess Fusion Study Review Audit)
  add_subdirectory(Modules/PrepAblation${module})
endforeach()

# Slicer's macro takes no resources without a script, so the study templates are put beside the modules here.
file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} Resources/Studies/*.toml)
foreach(template ${templates})
  configure_file(${template} ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${template} COPYONLY)
endforeach()
install(FILES ${templates}
  DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/Resources/Studies COMPONENT RuntimeLibraries)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
