# Stands in for Slicer's build tree. As in SlicerMacroBuildScriptedModule.cmake, only listed files are installed,
# all modules share one folder, and WITH_SUBDIR keeps the source folder's name.
foreach(part USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${part} ${CMAKE_CURRENT_LIST_FILE})
endforeach()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS;WITH_SUBDIR" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  if(MODULE_UNPARSED_ARGUMENTS OR NOT MODULE_NAME)
    message(FATAL_ERROR "Bad arguments: ${ARGN}")
  endif()
  if(MODULE_WITH_SUBDIR)
    get_filename_component(subfolder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  endif()
  foreach(file ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${file} DESTINATION qt-scripted-modules/${subfolder}/${folder})
  endforeach()
endfunction()
